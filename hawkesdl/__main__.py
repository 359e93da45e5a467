"""`python -m hawkesdl`."""

from hawkesdl.cli import main

if __name__ == "__main__":
    main()
