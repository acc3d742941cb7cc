"""`tf.initializers`."""

from flowstone._namespace import lazy_namespace as _lazy_namespace
from flowstone._variables import initializers as _initializers
from flowstone._variables import lists as _lists

constant = _initializers.Constant
glorot_normal = _initializers.GlorotNormal
glorot_uniform = _initializers.GlorotUniform
he_normal = _initializers.he_normal
he_uniform = _initializers.he_uniform
identity = _initializers.Identity
lecun_normal = _initializers.lecun_normal
lecun_uniform = _initializers.lecun_uniform
ones = _initializers.Ones
orthogonal = _initializers.Orthogonal
random_normal = _initializers.RandomNormal
random_uniform = _initializers.RandomUniform
truncated_normal = _initializers.TruncatedNormal
uniform_unit_scaling = _initializers.UniformUnitScaling
variance_scaling = _initializers.VarianceScaling
zeros = _initializers.Zeros

global_variables = _lists.global_variables_initializer
local_variables = _lists.local_variables_initializer
tables_initializer = _lists.tables_initializer
variables = _lists.variables_initializer

__getattr__, __dir__ = _lazy_namespace(__name__)
