"""Slow, obvious float64 versions of the numerical code, written from the formulas."""

import cv2
import numpy as np
from scipy import ndimage, special, stats


def expansion(image):
    """(5, h, w): bx, by, axx, ayy and axy, by solving the weighted least squares outright."""
    y, x = np.mgrid[-7:8, -7:8].reshape(2, -1)
    basis, weights = np.stack([x, y, x * x, y * y, x * y, x**0], axis=1), np.exp(-(x * x + y * y) / (2 * 1.5**2))
    solver = np.linalg.solve(basis.T * weights @ basis, basis.T * weights)
    return np.stack([ndimage.correlate(image.astype(float), row.reshape(15, 15), mode="nearest") for row in solver[:5]])


def farneback_step(first, second, flow):
    _, height, width = first.shape
    y, x = np.mgrid[:height, :width]
    ends = [y + flow[1].astype(float), x + flow[0].astype(float)]
    inside = (ends[0] >= 0) & (ends[0] < height - 1) & (ends[1] >= 0) & (ends[1] < width - 1)
    sampled = np.stack([ndimage.map_coordinates(plane, ends, order=1) for plane in second])
    sampled = np.where(inside, sampled, np.concatenate([0 * first[:2], first[2:]]))
    axx, ayy, axy = (first[2:] + sampled[2:]) / 2
    a = np.array([[axx, axy / 2], [axy / 2, ayy]])
    r = (first[:2] - sampled[:2]) / 2 + np.einsum("ijyx,jyx->iyx", a, flow)
    for distance in (x, y, width - 1 - x, height - 1 - y):
        damping = np.select([distance < 2, distance < 5], [0.14, 0.4472], 1)
        a, r = a * damping, r * damping
    g, h = (
        ndimage.gaussian_filter(terms, 1.5, radius=5, mode="nearest", axes=(-2, -1))
        for terms in (np.einsum("kiyx,kjyx->ijyx", a, a), np.einsum("kiyx,kyx->iyx", a, r))
    )
    solution = [g[1, 1] * h[0] - g[0, 1] * h[1], g[0, 0] * h[1] - g[0, 1] * h[0]]
    return np.array(solution) / (g[0, 0] * g[1, 1] - g[0, 1] ** 2 + 0.001)


def window_histograms(image, flow, left, top, *, cells, cell_size):
    """HOG, HOF, MBHx and MBHy of one window, joined."""

    def gradient(plane):
        return [cv2.Sobel(plane.astype(float), -1, *order, ksize=1) for order in ((1, 0), (0, 1))]

    channels = []
    for name, (x, y) in {"hog": gradient(image), "hof": flow, "x": gradient(flow[0]), "y": gradient(flow[1])}.items():
        sums = np.full((cells, cells, 9 if name == "hof" else 8), 0.05)
        for row, column in np.ndindex(cells * cell_size, cells * cell_size):
            vector = complex(x[top + row, left + column], y[top + row, left + column])
            cell = sums[column // cell_size, row // cell_size]
            low, share = divmod(np.angle(vector, deg=True) / 45, 1)
            if name == "hof" and abs(vector) <= 0.4:
                cell[8] += 1
            else:
                cell[int(low) % 8] += abs(vector) * (1 - share)
                cell[int(low + 1) % 8] += abs(vector) * share
        channels.append(np.sqrt(sums / sums.sum()).ravel())
    return np.concatenate(channels)


def fisher_vector(x, weights, means, variances):
    """Equations 7 and 8 of Perronnin, Sanchez and Mensink (ECCV 2010)."""
    sigmas = np.sqrt(variances)
    posteriors = special.softmax(np.log(weights) + stats.norm.logpdf(x[:, None], means, sigmas).sum(2), axis=1)
    z = (x[:, None] - means) / sigmas
    by_mean = (posteriors[..., None] * z).mean(0) / np.sqrt(weights)[:, None]
    by_variance = (posteriors[..., None] * (z * z - 1)).mean(0) / np.sqrt(2 * weights)[:, None]
    return np.concatenate([by_mean.ravel(), by_variance.ravel()])


def root_and_l2(vector):
    rooted = np.sign(vector) * np.sqrt(np.abs(vector))
    return rooted / np.linalg.norm(rooted)


def spatial_fisher_vector(x, positions, weights, means, variances):
    """The same gradients for a Gaussian over the positions, with the mean and variance of a uniform one."""
    posteriors = special.softmax(np.log(weights) + stats.norm.logpdf(x[:, None], means, np.sqrt(variances)).sum(2), 1)
    z = (positions - stats.uniform.mean()) / stats.uniform.std()
    return (np.c_[posteriors.T @ z, posteriors.T @ (z * z - 1) / np.sqrt(2)] / np.sqrt(weights)[:, None]).ravel()


def by_distance(row, words):
    return np.argsort([np.linalg.norm(row - word) for word in words])


def unit(vector):
    return vector / np.linalg.norm(vector)


def vq(x, words):
    return np.mean([np.eye(len(words))[by_distance(row, words)[0]] for row in x], axis=0)


def soft_assignment(x, words, beta=1.0):
    votes = np.array([[np.exp(-beta * np.sum((row - word) ** 2)) for word in words] for row in x])
    return (votes / votes.sum(1, keepdims=True)).mean(0)


def vlad(x, words, intra=True):
    sums = np.zeros_like(words)
    for row in x:
        nearest = by_distance(row, words)[0]
        sums[nearest] += row - words[nearest]
    return np.ravel([unit(own) if own.any() else own for own in sums]) if intra else sums.ravel() / len(x)


def rvlad(x, words, residual="scalar"):
    nearest = [words[by_distance(row, words)[0]] for row in x]
    centres = [word.mean() for word in nearest] if residual == "scalar" else nearest
    return np.mean([unit(row - centre) for row, centre in zip(x, centres, strict=True)], axis=0)


def llc(x, words, n_neighbors=5, beta=0.2):
    """By Lagrange's conditions for the least |row - code B|^2 + ridge |code|^2 with sum(code) = 1."""
    codes = np.zeros((len(x), len(words)))
    for code, row in zip(codes, x, strict=True):
        nearest = by_distance(row, words)[:n_neighbors]
        basis, ones = words[nearest], np.ones((len(nearest), 1))
        ridge = beta * np.sum((basis - row) ** 2) * np.eye(len(nearest))
        system = np.block([[basis @ basis.T + ridge, ones], [ones.T, np.zeros((1, 1))]])
        code[nearest] = np.linalg.solve(system, [*basis @ row, 1])[:-1]
    return codes.max(0)


def hfv(x, words, llc_weight=1.0, residual="scalar", **coding):
    return np.r_[llc_weight * unit(llc(x, words, **coding)), unit(rvlad(x, words, residual))]


def normalized(channels, scheme):
    order = {"1": 1, "2": 2}.get(scheme[-1])
    if "power" in scheme:
        channels = [np.sign(channel) * np.sqrt(np.abs(channel)) for channel in channels]
    if order:
        channels = [channel / np.linalg.norm(channel, order) / len(channels) ** (1 / order) for channel in channels]
    return np.concatenate(channels)
