"""``python -m tabscope``, which is also what ``torchrun -m tabscope`` starts."""

from tabscope.cli import run

if __name__ == "__main__":
    run()
