"""Fine-tune a ResNet on labelled audio. It takes the flags of `spectro-hf train`.

accelerate launch examples/train_resnet.py --dataset clips/ --output_dir out
"""

import sys

from spectro_hf import SpectroTrainer
from spectro_hf.cli.main import one_line_errors
from spectro_hf.cli.printing import print_metrics
from spectro_hf.cli.training import parse_training_arguments

if __name__ == "__main__":
    with one_line_errors():
        args = parse_training_arguments(sys.argv[1:], model="microsoft/resnet-18")
        trainer = SpectroTrainer(args=args)  # Reads, splits and featurises the dataset.
        trainer.train()
        trainer.save_model()  # Weights, card, metrics and report; pushed too, with --push_to_hub.
        print_metrics(trainer.results.metrics)
