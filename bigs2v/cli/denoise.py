"""usage: bigs2v denoise [key=value ...]

Improve finished vectors with a denoising autoencoder. Given links that the embedder did not see,
it chooses among the paper's settings, centring and no change. Without such links it
centres a trained skip-gram's vectors, and leaves any others as they are.

  bigs2v denoise run=runs/walked out=clean.parquet
  bigs2v denoise embeddings=vectors.txt validation=new_edges.csv out=clean.txt

  run=                  a finished run; it is trained again without 10% of the edges, to choose by
  retrain=false         skip that, and do without unseen links
  embeddings=           or any tool's .parquet, .csv, .npy or word2vec file
  out=                  the file to write: .parquet, .csv, .npy, word2vec .txt or .bin, or .tsv
  validation=           an edge list of links that the embedder did not see
  residual_embeddings=  or the embedder's vectors of `evaluate residual=`, with the dataset keys
  noise= dropout= layers= output= mirror=
                        fix part of the setting; without links, it is used unchecked
  steps= seed= threads=
"""

from functools import partial

from bigs2v.cli.common.command import command
from bigs2v.denoiser.options import DenoiseOptions
from bigs2v.support.errors import UserError


def execute(options: DenoiseOptions) -> None:
    from bigs2v.denoiser.job import denoise
    from bigs2v.evaluation.job import retrained
    from bigs2v.training.job import joined

    device = options.device if options.run and options.retrain else "cpu"
    with joined(device, options.threads) as world:
        if world.size > 1:
            raise UserError("denoise is one process: start it without torchrun")
        denoise(options, partial(retrained, world=world))


main = command(execute, DenoiseOptions, __doc__)
