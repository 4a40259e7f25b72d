import sys
from pathlib import Path

if __name__ == "__main__":
    # `python -m` puts the working directory first, where a user's `bolts/` would hide ours.
    if Path(sys.path[0]).resolve() != Path(__file__).resolve().parent.parent:
        sys.path.append(sys.path.pop(0))

    from fluxcrawl.cli import main

    sys.exit(main())
