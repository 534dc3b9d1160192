"""Run the command line as `python -m stream_app.cli`."""

from stream_app.cli import main

if __name__ == "__main__":
    main()
