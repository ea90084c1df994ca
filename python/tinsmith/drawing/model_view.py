"""A model's own nodes, with the types that the importer found."""

from collections import ChainMap
from collections.abc import Mapping, Sequence

from tinsmith.drawing.scene import Box, Row, Sheet, type_of, value_text
from tinsmith.graph.module import Module
from tinsmith.info import GraphOutline, NodeOutline


class ModelView:
    def __init__(self, module: Module, functions: Sequence[GraphOutline]) -> None:
        self._functions = functions
        self._function_sheets: dict[int, Sheet] = {}
        self._by_tensor = {name: type_of(x) for name, x in (module.inputs | module.outputs).items()}
        # Tensors inside bodies keep no names, but a node's last op computes its result.
        self._by_node: dict[str, str] = {}
        for op in module.walk(bodies=True):
            results = op.results
            if len(results) == 1:
                kind = type_of(results[0])
                self._by_tensor |= dict.fromkeys(results[0].names, kind)
                self._by_node |= dict.fromkeys(op.nodes, kind)

    def draw(self, graph: GraphOutline) -> Sheet:
        return self._sheet(graph, "Model", ChainMap(), ChainMap(), True, self._by_tensor)

    def _sheet(
        self,
        graph: GraphOutline,
        title: str,
        outer_types: ChainMap[str, str],
        outer_weights: ChainMap[str, str],
        is_imported: bool,
        known: Mapping[str, str] | None = None,
    ) -> Sheet:
        """A function's nodes are not imported under their own names."""
        sheet = Sheet(title)
        declared = {name: text for name, text in graph["declared_types"].items() if text}
        found = {name: text for name, text in (known or {}).items() if text}
        types = outer_types.new_child(declared | found)
        weights = outer_weights.new_child(graph["weights"])
        makers: dict[str, Box] = {}

        def port(role: str, name: str) -> Box:
            box = Box("port", role, name, types.get(name, ""))
            sheet.boxes.append(box)
            return box

        def read(name: str, user: Box) -> None:
            if name not in makers and name in weights:
                user.add("Reads", Row(name, weights[name]))
                return
            if name not in makers:
                makers[name] = port("from outside", name)
            sheet.connect(makers[name], user, name, types.get(name, ""))

        makers |= {name: port("input", name) for name in graph["inputs"]}
        for node in graph["nodes"]:
            outputs = list(filter(None, node["outputs"]))
            last = self._by_node.get(node["name"]) if is_imported else None
            if last and len(node["outputs"]) == 1 and outputs[0] not in found:
                types[outputs[0]] = last
            box = _box_of(node, outputs, types)
            for name in filter(None, [*node["inputs"], *node["captures"]]):
                read(name, box)
            box.add("Gives", *(Row(name, types.get(name, "")) for name in outputs))
            box.bodies = [
                self._sheet(body, f"{node['name']}: {body['name']}", types, weights, is_imported)
                for body in node["subgraphs"]
            ]
            if node["function"] is not None:
                box.bodies.append(self._function(node["function"]))
            box.nodes = [node["name"]] if is_imported else []
            sheet.boxes.append(box)
            makers |= dict.fromkeys(outputs, box)
        for name in graph["outputs"]:
            box = Box("port", "output", name, types.get(name, ""))
            read(name, box)
            sheet.boxes.append(box)
        return sheet

    def _function(self, position: int) -> Sheet:
        if position not in self._function_sheets:
            function = self._functions[position]
            title = f"function {function['name']}"
            self._function_sheets[position] = self._sheet(
                function, title, ChainMap(), ChainMap(), False
            )
        return self._function_sheets[position]


def _box_of(node: NodeOutline, outputs: Sequence[str], types: Mapping[str, str]) -> Box:
    title = ".".join(filter(None, [node["domain"], node["op_type"]]))
    box = Box("node", title, node["name"], types.get(outputs[0], "") if outputs else "")
    box.add("Attributes", *(Row(key, value_text(x)) for key, x in node["attributes"].items()))
    return box
