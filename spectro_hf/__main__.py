"""`python -m spectro_hf`, the form that `accelerate launch -m` and `torchrun -m` need."""

from .cli.main import main

if __name__ == "__main__":
    main()
