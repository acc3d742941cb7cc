"""The workload named on the command line, and the numbers that its TF1 script exported."""

import pickle
import sys

WORKLOAD, _path = sys.argv[1:]
with open(_path, "rb") as _file:
    # The weights are in TensorFlow's layouts, in the order in which the script made them.
    WEIGHTS, BATCHES = pickle.load(_file)

RESNET_STRIDES = [1, 1, 1, 2, 1, 1, 2, 1, 1]
BATCH_NORM_EPSILON = 1e-3
LAYER_NORM_EPSILON = 1e-12
HEADS = 4
