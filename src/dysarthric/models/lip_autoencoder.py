"""An autoencoder of small pictures of a mouth."""

from torch import Tensor, nn


class LipAutoencoder(nn.Module):
    """From pictures (frames, pixels) to their codes (frames, codes) and their reconstructions."""

    def __init__(self, pixels: int, width: int, codes: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(pixels, width), nn.ELU(), nn.Linear(width, codes))
        self.decoder = nn.Sequential(nn.Linear(codes, width), nn.ELU(), nn.Linear(width, pixels))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        codes = self.encoder(pictures)
        return codes, self.decoder(codes)
