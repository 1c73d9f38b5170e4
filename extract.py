"""Fill the descriptor cache: `python extract.py features=idt dataset=ucf101 workers=8`."""

from actrec.cli.main import run

if __name__ == "__main__":
    run("extract")
