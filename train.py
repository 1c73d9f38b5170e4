"""Train and score a recogniser: `python train.py experiment=hybrid_fv dataset=ucf101`."""

from actrec.cli.main import run

if __name__ == "__main__":
    run("train")
