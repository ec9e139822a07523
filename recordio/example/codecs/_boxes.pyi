import numpy as np
from numpy.typing import NDArray

def centred_boxes(
    shapes: NDArray[np.int64], ratio: float, fraction: float
) -> NDArray[np.float64]: ...
def random_boxes(
    shapes: NDArray[np.int64],
    seeds: NDArray[np.uint64],
    scale: tuple[float, float],
    ratio: tuple[float, float],
    flip: bool,
) -> NDArray[np.float64]: ...
