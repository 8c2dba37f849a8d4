"""usage: bigs2v evaluate [key=value ...]

Score vectors beside training-free controls. Prints a verdict, and writes report.html and .json.

  bigs2v evaluate run=runs/mine retrain=true
  bigs2v evaluate embeddings=vectors.txt dataset.edges=edges.csv dataset.labels=labels.csv

  run=                  a finished run
  embeddings=           or any tool's .parquet, .csv, .npy or word2vec file, with its dataset keys
  tasks=                some of [classification,reconstruction,map]
  retrain=true          also predict links, by training the run again without 10% of the edges
  test_edges=           score `recommend` on your own held-out edges, such as later ones
  residual=             write the other 90% to this .csv or .parquet, for another tool
  residual_embeddings=  predict links with what that tool made of them
  out=                  the report (report.html in the run, or beside the embeddings)
  repeats= seed=        the random splits (10, and fewer with many labelled nodes)
  exact=true            score all nodes and pairs, where a large graph gets a fair sample
"""

from bigs2v.cli.common.command import command
from bigs2v.evaluation.options import EvaluateOptions
from bigs2v.evaluation.tables import tables


def execute(options: EvaluateOptions) -> None:
    from bigs2v.evaluation.job import evaluate
    from bigs2v.training.job import joined

    device = options.device if options.retrain else "cpu"
    with joined(device, options.threads) as world:
        if scores := evaluate(options, world):
            for table in tables(scores):
                print(f"\n{table}")
            print("\n" + "\n  ".join(scores["verdict"]))


main = command(execute, EvaluateOptions, __doc__)
