"""The XOR-CD paper's GAN baseline, for the routes and field trials examples. It needs PyTorch."""

import itertools

import numpy as np

EPOCHS = 1000
BATCH = 100


def network(widths):
    from torch import nn

    layers = [part for sizes in itertools.pairwise(widths) for part in (nn.Linear(*sizes), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def samples(examples, n, generator_widths, discriminator_widths, count, epochs, seed):
    """Trains on arrays of values in 1..n, and gives `count` more of the same shape. Nothing makes those valid.

    The generator turns noise of n dimensions into a 0/1 variable for each cell and value. A cell's variables go through
    a softmax, and a sample takes the likeliest value, so only the rules between cells are left to be learnt.
    """
    import torch
    from torch.nn.functional import cross_entropy, one_hot

    torch.manual_seed(seed)
    real = one_hot(torch.as_tensor(np.asarray(examples, dtype=np.int64) - 1), n).float().flatten(1)
    generator, discriminator = network([n, *generator_widths]), network([real.shape[1], *discriminator_widths])
    forging, judging = (
        torch.optim.Adam(part.parameters(), lr=2e-4, betas=(0.5, 0.999)) for part in (generator, discriminator)
    )

    def forged(size):
        return generator(torch.randn(size, n)).view(size, -1, n).softmax(dim=2)

    def step(optimiser, rows, called_real):
        optimiser.zero_grad()
        cross_entropy(discriminator(rows), called_real.long()).backward()
        optimiser.step()

    for _ in range(epochs):
        for batch in real[torch.randperm(len(real))].split(BATCH):
            fake = forged(len(batch)).flatten(1)
            step(judging, torch.cat([batch, fake.detach()]), torch.arange(2 * len(batch)) < len(batch))
            step(forging, fake, torch.ones(len(batch)))
    with torch.no_grad():
        return forged(count).argmax(dim=2).numpy().reshape(count, *np.shape(examples)[1:]) + 1


def add_flags(parser):
    parser.add_argument("--gan", action="store_true", help="also train the paper's GAN, which needs PyTorch")
    parser.add_argument("--epochs", type=int, default=EPOCHS, help="of the GAN")


def distinct(valid):
    """A generator that has collapsed repeats a few samples."""
    return f"{len(np.unique(valid, axis=0)):,} distinct valid samples"
