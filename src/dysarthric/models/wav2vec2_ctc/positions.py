"""wav2vec2's positional convolution, on packed frames."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dysarthric.models.wav2vec2_ctc.architecture import Architecture
from dysarthric.models.wav2vec2_ctc.packing import Indices, places, send, starts


class PositionalConv(nn.Module):
    """A grouped convolution over 128 frames, computed by FFT in a thirtieth of the operations.

    Each clip is cut into its own overlapping windows, so none sees its neighbours.
    """

    spectrum: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.kernel = shape.num_conv_pos_embeddings
        self.size = 2 * self.kernel
        self.groups = shape.num_conv_pos_embedding_groups
        width = shape.hidden_size // self.groups
        self.bias = nn.Parameter(torch.empty(shape.hidden_size))
        empty = torch.empty((self.kernel + 1) * self.groups, width, width, dtype=torch.complex64)
        self.register_buffer("spectrum", empty)

    def spectrum_of(self, weight: Tensor) -> Tensor:
        """From weights (outputs, group width, kernel) to (bins * groups, inputs, outputs)."""
        width = weight.shape[1]
        spectrum = weight.new_empty(self.kernel + 1, self.groups, width, width, dtype=torch.cfloat)
        # Group by group, because fresh memory for whole copies costs more than the transform.
        for group, weights in enumerate(weight.split(width)):
            spectrum[:, group] = torch.fft.rfft(weights, self.size).permute(2, 1, 0).conj()
        return spectrum.flatten(0, 1)

    def forward(self, hidden: Tensor, frames: Indices, block: int) -> Tensor:
        """Position embeddings (frames, width) for packed clips with ``frames`` frames each.

        Windows go through ``block`` at a time, always a full block: BLAS rounds differently for
        different shapes, and a clip's result would otherwise depend on its batch.
        """
        step = self.size - self.kernel + 1
        counts = -(-frames // step)
        owner = np.repeat(np.arange(len(frames)), counts)
        wanted = places(counts)[:, None] * step + np.arange(self.size) - self.kernel // 2
        inside = (wanted >= 0) & (wanted < frames[owner, None])
        # Places outside a clip read the row of zeros that is appended below.
        sources = np.where(inside, wanted + starts(frames)[owner, None], len(hidden))
        sources = np.pad(sources, ((0, -len(sources) % block), (0, 0)))
        window, place = np.divmod(places(frames), step)
        window += np.repeat(starts(counts), frames)

        padded = functional.pad(hidden.float(), (0, 0, 0, 1))
        blocks = send(sources, hidden.device).split(block)
        filtered = torch.cat([self._filter(padded[rows])[:, :step] for rows in blocks])
        filtered = filtered[send(window, hidden.device), send(place, hidden.device)]
        return functional.gelu(filtered.to(hidden.dtype) + self.bias)

    def _filter(self, windows: Tensor) -> Tensor:
        """Circular convolution of (windows, size, width)."""
        count, _, width = windows.shape
        spectra = torch.fft.rfft(windows, dim=1).reshape(count, len(self.spectrum), -1)
        spectra = (spectra.transpose(0, 1) @ self.spectrum).transpose(0, 1)
        filtered: Tensor = torch.fft.irfft(spectra.reshape(count, -1, width), dim=1)
        return filtered
