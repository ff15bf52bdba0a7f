"""``python -m tabscope``, which is also what ``torchrun -m tabscope`` starts."""

from tabscope.cli import main

if __name__ == "__main__":
    main()
