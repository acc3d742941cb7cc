"""Minimizing with optimizers that see the variables as one NumPy vector."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import flowstone as tf

__all__ = ["ExternalOptimizerInterface", "ScipyOptimizerInterface"]

Function = Callable[[Any], Any]


class ExternalOptimizerInterface:
    """Minimizes `loss`, keeping `equalities` at zero and `inequalities` at or above it.

    A subclass supplies `_minimize`. `var_to_bounds` maps variables to their (lowest, highest).
    """

    def __init__(
        self,
        loss: Any,
        var_list: Sequence[Any] | None = None,
        equalities: Sequence[Any] | None = None,
        inequalities: Sequence[Any] | None = None,
        var_to_bounds: Mapping[Any, Any] | None = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self.optimizer_kwargs = optimizer_kwargs
        self._vars = list(tf.trainable_variables() if var_list is None else var_list)
        if not self._vars:
            raise ValueError("No variables to optimize.")
        self._shapes = [var.shape.as_list() for var in self._vars]
        self._ends = np.cumsum([var.shape.num_elements() for var in self._vars])
        self._packed_bounds = None if var_to_bounds is None else self._bounds(var_to_bounds)
        self._update_placeholders = [tf.placeholder(var.dtype.base_dtype) for var in self._vars]
        self._var_updates = [v.assign(x) for v, x in zip(self._vars, self._update_placeholders)]
        self._loss, self._packed_loss_grad = loss, self._gradient(loss)
        self._equalities = [(x, self._gradient(x)) for x in equalities or ()]
        self._inequalities = [(x, self._gradient(x)) for x in inequalities or ()]

    def _bounds(self, var_to_bounds: Mapping[Any, Any]) -> list[tuple[float, float]]:
        bounds: list[tuple[float, float]] = []
        for var, shape in zip(self._vars, self._shapes):
            low, high = var_to_bounds.get(var, (-np.inf, np.inf))
            bounds += zip(np.broadcast_to(low, shape).flat, np.broadcast_to(high, shape).flat)
        return bounds

    def _gradient(self, target: Any) -> Any:
        gradients = tf.gradients(target, self._vars, unconnected_gradients="zero")
        return tf.concat([tf.reshape(gradient, [-1]) for gradient in gradients], 0)

    def _unpack(self, vector: Any) -> list[Any]:
        parts = np.split(vector, self._ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes)]

    def minimize(
        self,
        session: Any = None,
        feed_dict: Mapping[Any, Any] | None = None,
        fetches: Sequence[Any] | None = None,
        step_callback: Function | None = None,
        loss_callback: Callable[..., Any] | None = None,
        **run_kwargs: Any,
    ) -> None:
        """Runs to the end, and then assigns the variables.

        `loss_callback` gets the values of `fetches` whenever the loss is evaluated, and
        `step_callback` the vector after each step.
        """
        session = session or tf.get_default_session()
        if session is None:
            raise ValueError("minimize needs a session, and there is no default one.")

        def evaluate(tensors: Any, vector: Any) -> Any:
            trial = dict(zip(self._vars, self._unpack(vector)))
            return session.run(tensors, {**trial, **(feed_dict or {})})

        def loss_and_gradient(vector: Any) -> tuple[Any, Any]:
            wanted = [self._loss, self._packed_loss_grad, *(fetches or ())]
            loss, gradient, *fetched = evaluate(wanted, vector)
            if loss_callback is not None:
                loss_callback(*fetched)
            return loss, gradient

        def function_of(tensor: Any) -> Function:
            return lambda vector: evaluate(tensor, vector)

        best = self._minimize(
            initial_val=np.concatenate([np.ravel(value) for value in session.run(self._vars)]),
            loss_grad_func=loss_and_gradient,
            equality_funcs=[function_of(x) for x, _ in self._equalities],
            equality_grad_funcs=[function_of(x) for _, x in self._equalities],
            inequality_funcs=[function_of(x) for x, _ in self._inequalities],
            inequality_grad_funcs=[function_of(x) for _, x in self._inequalities],
            packed_bounds=self._packed_bounds,
            step_callback=step_callback or (lambda vector: None),
            optimizer_kwargs=self.optimizer_kwargs,
        )
        values = dict(zip(self._update_placeholders, self._unpack(best)))
        session.run(self._var_updates, values, **run_kwargs)

    def _minimize(self, **problem: Any) -> Any:
        """The best vector. `minimize` shows the keywords."""
        raise NotImplementedError(f"{type(self).__name__} does not define _minimize.")


class ScipyOptimizerInterface(ExternalOptimizerInterface):
    """Passes its further keywords to `scipy.optimize.minimize`. The default is L-BFGS-B."""

    def _minimize(self, **problem: Any) -> Any:
        from scipy.optimize import minimize

        def loss_and_gradient(vector: Any) -> tuple[Any, Any]:
            loss, gradient = problem["loss_grad_func"](vector)
            return loss.astype(np.float64), gradient.astype(np.float64)

        constraints = [
            {"type": kind, "fun": function, "jac": gradient}
            for kind, key in (("eq", "equality"), ("ineq", "inequality"))
            for function, gradient in zip(problem[f"{key}_funcs"], problem[f"{key}_grad_funcs"])
        ]
        return minimize(
            loss_and_gradient,
            problem["initial_val"].astype(np.float64),
            jac=True,
            bounds=problem["packed_bounds"],
            constraints=constraints,
            callback=problem["step_callback"],
            **{"method": "L-BFGS-B", **problem["optimizer_kwargs"]},
        ).x
