"""Words for what has gone wrong with a column, or with a model's predictions."""

from tabscope.report.words import share


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _times(factor: float) -> str:
    if factor > 1:
        return f"{_figure(factor)} times larger"
    return f"{_figure(1 / factor)} times smaller"


def of_column(change: str, size: float, context: str = "context") -> str:
    """Complete "In the query this column ...". ``size`` is a share of the rows, or a factor."""
    match change:
        case "gaps":
            return "is empty" if size == 1 else f"has lost {size:.0%} of its values"
        case "filled":
            return f"has values in {size:.0%} more of its rows, where the {context} has gaps"
        case "rescaled":
            return f"is {_times(size)} than in the {context}"
        case "other_scale":
            return f"is on another scale than in the {context}, which no single factor undoes"
        case "constant":
            return "has one value in every row"
        case "outside":
            return f"has {size:.0%} of its values outside the {context}'s range"
    return "no longer agrees with the other columns"


def of_predictions(change: str, size: float, context: str = "context") -> str:
    """Complete "In the query the predictions ...". ``size`` is a share of the rows, or a factor."""
    match change:
        case "missing":
            return f"are missing from {share(size)} of the rows"
        case "not_probabilities":
            return f"are no probabilities in {share(size)} of the rows"
        case "stuck":
            return f"are stuck at one value in {share(size)} of the rows"
        case "inverted":
            return f"run the opposite way to those for like rows of the {context}"
        case "swapped":
            return "have their classes mixed up, as if two columns had changed places"
        case "rescaled":
            return f"are {_times(size)} than those for like rows of the {context}"
        case "other_scale":
            return f"rank the rows as in the {context}, but are on another scale"
        case "unrelated":
            return (
                "no longer follow from their rows, as if they were joined to the wrong rows or made "
                "from other values"
            )
    return f"follow from their rows less than they do in the {context}"


def fix(factor: float) -> str:
    """Say how to undo a multiplication by this factor."""
    if factor > 1:
        return f"divide by {_figure(factor)}"
    return f"multiply by {_figure(1 / factor)}"
