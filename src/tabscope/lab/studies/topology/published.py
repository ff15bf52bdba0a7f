"""What the paper reports, for TabPFN v2."""

# Spearman's ρ of a descriptor against a metric or the level.
CORRELATIONS = {
    "main": {
        "h1_area": {"mar": 0.45, "bayes_error": 0.33, "observed_error": 0.34},
        "h0_count": {"mar": 0.51, "bayes_error": 0.37, "observed_error": 0.25},
        "h0_total": {"mar": -0.39, "bayes_error": -0.28, "observed_error": -0.06},
        "h0_early": {"mar": -0.41, "bayes_error": -0.42, "observed_error": -0.35},
    },
    "extreme": {"h1_area": {"observed_error": 0.84}},
    "large": {
        "h0_total": {"mar": -0.94, "bayes_error": -0.94},
        "h0_count": {"mar": 0.92, "bayes_error": 0.94},
        "h1_durable": {"mar": -0.86, "bayes_error": -0.87},
        "h1_area": {"mar": 0.52, "bayes_error": 0.54},
    },
}
# Over levels 0 to 8, so the main suite, which stops at 5, has nothing to be set beside.
CIRCLE_WITH_LEVEL = {
    "circle": {
        "h0_count": 0.98,
        "h1_count": 0.93,
        "h1_area": 0.95,
        "h0_total": -0.91,
        "h1_durable": 0.79,
    },
    "half": {
        "h0_count": 0.96,
        "h1_count": 0.77,
        "h1_area": 0.75,
        "h0_total": -0.94,
        "h1_durable": -0.77,
    },
    "large": {
        "h0_count": 0.94,
        "h1_count": 0.65,
        "h1_area": 0.53,
        "h0_total": -0.94,
        "h1_durable": -0.87,
    },
}
# The mean over the easiest third of the levels, and over the hardest.
EASY_TO_HARD: dict[str, dict[str, tuple[float, float]]] = {
    "main": {
        "h1_area": (686, 1086),
        "h1_count": (643, 1014),
        "h1_durable": (152, 216),
        "h0_count": (484, 744),
        # These two are ratios of the means above.
        "h1_mean": (686 / 643, 1086 / 1014),
        "h1_durable_fraction": (152 / 686, 216 / 1086),
    },
    "large": {
        "bayes_error": (0.015, 0.223),
        "mar": (0.022, 0.244),
        "h0_total": (69, 17),
        "h1_durable_fraction": (0.35, 0.11),  # the paper does not say from which levels
    },
}
# Of h1_area against observed error, in the main suite.
BY_FAMILY = {
    "hopf": 0.83,
    "sphere": 0.61,
    "circle": 0.59,
    "swiss_roll": 0.43,
    "torus": 0.16,
    "trefoil": -0.47,
}
# Against input noise. The paper prints h0_total without a sign, and elsewhere has it falling.
SCOPES = {
    "h1_count": {"query": 0.78, "context_feature": 0.71, "context_label": 0.72},
    "h0_total": {"query": 0.83, "context_feature": 0.82, "context_label": 0.80},
}
FINETUNE_P = {"observed_error": 0.79, "bayes_error": 0.56, "mar": 0.62}
LAYERS = 12
