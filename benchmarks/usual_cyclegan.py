"""CycleGAN-VC2 trained the usual way, as a reference and a baseline.

It is written apart from the library's networks: frequency-by-time images in the default memory
format, a separate convolution for each gate, PyTorch's instance normalisation, one pass at a time.
Only the starting weights are taken from them.
"""

import torch
from torch import nn
from torch.nn import functional


class Branch(nn.Module):
    def __init__(self, layer, half):
        super().__init__()
        halves = 2 if layer.gated else 1
        self.stride, self.upsample = layer.conv.stride, layer.upsample
        self.sources = {}
        for name, weight in layer.named_parameters():
            self.sources[name.replace(".", "_")] = weight, halves, half
        for name in self.sources:
            own = self.part(name, self.sources[name][0].detach())
            setattr(self, name, nn.Parameter(own.clone(memory_format=torch.contiguous_format)))

    def part(self, name, tensor):
        """This branch's share of a tensor that is shaped like one of the library's weights."""
        _, halves, half = self.sources[name]
        tensor = tensor.chunk(halves)[half]
        if tensor.ndim < 4:
            return tensor
        if self.upsample > 1:  # Swapping the axes swaps the shuffle's offsets too.
            tensor = tensor.unflatten(0, (-1, 2, 2)).transpose(1, 2).flatten(0, 2)
        return tensor.transpose(2, 3)

    def forward(self, image):
        padding = [side // 2 for side in self.conv_weight.shape[2:]]
        bias = getattr(self, "conv_bias", None)
        image = functional.conv2d(image, self.conv_weight, bias, self.stride, padding)
        if self.upsample > 1:
            image = functional.pixel_shuffle(image, self.upsample)
        if hasattr(self, "norm_weight"):
            image = functional.instance_norm(image, weight=self.norm_weight, bias=self.norm_bias)
        return image


class Gated(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.value, self.gate = Branch(layer, 0), Branch(layer, 1)

    def forward(self, image):
        return self.value(image) * torch.sigmoid(self.gate(image))


def chain(*layers):
    return nn.Sequential(*(Gated(layer) if layer.gated else Branch(layer, 0) for layer in layers))


class Generator(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.masking, self.adds_input = ours.masking, ours.size.adds_input
        self.down, self.up = chain(*ours.down), chain(*ours.up, ours.output)
        self.fold, self.unfold = chain(ours.fold), chain(ours.unfold)
        self.blocks = nn.ModuleList(chain(*block) for block in ours.blocks)

    def forward(self, features, mask=None):
        height = features.shape[2]
        if self.masking:
            mask = torch.ones_like(features) if mask is None else mask.expand_as(features)
            features = features * mask
        image = torch.cat([features, mask], 1) if self.masking else features
        image = self.down(functional.pad(image, (0, 0, 0, -height % 4)))
        batch, channels, rows, steps = image.shape
        line = self.fold(image.transpose(1, 2).reshape(batch, -1, 1, steps))
        for block in self.blocks:
            line = line + block(line)
        image = self.unfold(line).reshape(batch, rows, channels, steps).transpose(1, 2)
        output = self.up(image.contiguous())[:, :, :height]
        return features + output if self.adds_input else output


class Usual(nn.Module):
    def __init__(self, ours, cycle_weight=10, identity_weight=5):
        super().__init__()
        self.cycle_weight, self.identity_weight = cycle_weight, identity_weight
        self.generators = nn.ModuleList(map(Generator, ours.generators))
        self.judges = nn.ModuleList(
            chain(*judge.layers, judge.output) for judge in (*ours.judges, *ours.cycle_judges)
        )
        self.optimizers = [
            torch.optim.Adam(part.parameters(), rate, (0.5, 0.999))
            for part, rate in ((self.generators, 2e-4), (self.judges, 1e-4))
        ]

    def generate(self, x, y, x_mask, y_mask):
        to_x, to_y = self.generators
        fake_x, fake_y = to_x(y, y_mask), to_y(x, x_mask)
        return fake_x, fake_y, to_x(fake_y), to_y(fake_x)

    def generator_losses(self, x, y, masks, with_identity):
        fakes = self.generate(x, y, *masks)
        fooled = [((judge(f) - 1) ** 2).mean() for judge, f in zip(self.judges, fakes, strict=True)]
        cycle = functional.l1_loss(fakes[2], x) + functional.l1_loss(fakes[3], y)
        losses = {
            "cycle": self.cycle_weight * cycle,
            "adversarial": sum(fooled[:2]),
            "second adversarial": sum(fooled[2:]),
        }
        if with_identity:
            to_x, to_y = self.generators
            identity = functional.l1_loss(to_x(x), x) + functional.l1_loss(to_y(y), y)
            losses["identity"] = self.identity_weight * identity
        return losses

    def discriminator_losses(self, x, y, masks, _):
        mistakes = [
            (((judge(real) - 1) ** 2).mean() + (judge(fake) ** 2).mean()) / 2
            for judge, real, fake in zip(
                self.judges, (x, y, x, y), self.generate(x, y, *masks), strict=True
            )
        ]
        return {
            "adversarial, discriminators": sum(mistakes[:2]),
            "second adversarial, discriminators": sum(mistakes[2:]),
        }

    def step(self, real, masks, *, with_identity=True, update=True):
        """Returns the losses, and without ``update`` the gradient that each weight would get."""
        x, y = real.transpose(2, 3)[:, :, None].contiguous()
        losses, gradients = {}, {}
        for compute, optimizer in zip(
            (self.generator_losses, self.discriminator_losses), self.optimizers, strict=True
        ):
            self.zero_grad()
            part = compute(x, y, masks[:, :, None, None], with_identity)
            sum(part.values()).backward()
            losses |= {name: loss.detach() for name, loss in part.items()}
            if update:
                optimizer.step()
            else:
                gradients |= {p: p.grad for p in optimizer.param_groups[0]["params"]}
        return losses, gradients


def differences(objective, batch, done=0.0):
    """The library's step against the usual one.

    Returns:
        The largest relative difference of a loss, and that of a network's whole gradient.
    """
    ours, recipe = objective.networks, objective.recipe
    usual = Usual(ours, recipe.cycle_weight, recipe.identity_weight)
    with_identity = objective.replay_key(done)
    expected, gradients = usual.step(
        *objective.crops(batch), with_identity=with_identity, update=False
    )
    ours.zero_grad()
    losses = objective.losses(batch, done)
    sum(losses.values()).backward()
    assert losses.keys() == expected.keys()
    errors = []
    for network in (*usual.generators, *usual.judges):
        pairs = [
            (branch.part(name, source.grad).flatten(), gradients[getattr(branch, name)].flatten())
            for branch in network.modules()
            if isinstance(branch, Branch)
            for name, (source, _, _) in branch.sources.items()
        ]
        got, wanted = (torch.cat(each) for each in zip(*pairs, strict=True))
        errors.append(float((got - wanted).norm() / wanted.norm()))
    ours.zero_grad()
    return max(abs(float(losses[n].detach() / expected[n]) - 1) for n in losses), max(errors)
