from op_table.row import Row, floats, ints, special

ROWS = []
for name in ["relu", "relu6", "leaky_relu", "elu", "selu", "softplus", "softsign"]:

    def apply(tf, x, name=name):
        return getattr(tf.nn, name)(x)

    ROWS += [
        Row(
            f"{name}/odd",
            apply,
            floats(3, 7, low=-8, high=8),
            gradients=1 if name == "softsign" else 2,
        ),
        Row(f"{name}/special", apply, special()),
        Row(f"{name}/int32", apply, ints(7, low=-9)),
    ]
