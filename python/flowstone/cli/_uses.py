"""Finds the TensorFlow names that Python source uses, through imports and simple assignments."""

import ast
from typing import Any

_PACKAGES = ("tensorflow", "flowstone", "horovod")


class UseFinder(ast.NodeVisitor):
    """Visit a file's trees in order, then call `finish`."""

    def __init__(self) -> None:
        self._uses: list[tuple[str, int, str]] = []
        # Files often get `tf` from another file's `import *`.
        self._aliases = {"tf": "tensorflow"}
        self._functions: list[tuple[str, Any, dict[str, str]]] = []
        self._place = ""

    def add(self, place: str, tree: ast.AST) -> None:
        self._place = place
        self.visit(tree)

    def finish(self) -> list[tuple[str, int, str]]:
        """Each use's place, line and full name."""
        # A body runs later than its definition, and sees what was imported in between.
        for place, function, outer in self._functions:
            self._place = place
            parameters = {n.arg for n in ast.walk(function.args) if isinstance(n, ast.arg)}
            self._aliases = {name: path for name, path in outer.items() if name not in parameters}
            for node in function.body if isinstance(function.body, list) else [function.body]:
                self.visit(node)
        return self._uses

    def _path(self, node: ast.AST) -> str | None:
        if isinstance(node, ast.Attribute):
            owner = self._path(node.value)
            return owner and f"{owner}.{node.attr}"
        return self._aliases.get(node.id) if isinstance(node, ast.Name) else None

    def _bind(self, name: str, path: str | None) -> None:
        if path and path.partition(".")[0] in _PACKAGES:
            self._aliases[name] = path
        else:
            self._aliases.pop(name, None)

    def _import(self, alias: ast.alias, path: str) -> None:
        if path.partition(".")[0] in _PACKAGES:
            self._uses.append((self._place, alias.lineno, path.removesuffix(".*")))

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._import(alias, alias.name)
            root = alias.name.partition(".")[0]
            self._bind(alias.asname or root, alias.name if alias.asname else root)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names:
            path = f"{'.' * node.level}{node.module}.{alias.name}"
            self._import(alias, path)
            if alias.name != "tf":
                self._bind(alias.asname or alias.name, path)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        path = self._path(node.value)
        for target in node.targets:
            if not isinstance(target, ast.Name):
                self.visit(target)
            elif not isinstance(node.value, ast.Constant) or node.value.value is not None:
                self._bind(target.id, path)  # None is what a failed import leaves

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self._bind(node.id, None)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.ctx, ast.Load) and (path := self._path(node)):
            self._uses.append((self._place, node.lineno, path))
        else:
            self.visit(node.value)

    def _visit_function(self, node: Any) -> None:
        for part in (node.args, *getattr(node, "decorator_list", ())):
            self.visit(part)
        self._bind(getattr(node, "name", ""), None)
        self._functions.append((self._place, node, self._aliases))

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _visit_function

    def _visit_comprehension(self, node: Any) -> None:
        outer, self._aliases = self._aliases, dict(self._aliases)
        for part in sorted(ast.iter_child_nodes(node), key=lambda n: isinstance(n, ast.expr)):
            self.visit(part)
        self._aliases = outer

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_comprehension
