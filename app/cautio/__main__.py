import gc

from cautio.cli.main import app


def main() -> None:
    try:
        app(prog_name="cautio")
    finally:
        # The collector's last pass over numba's objects takes longer than most questions.
        gc.freeze()


if __name__ == "__main__":
    main()
