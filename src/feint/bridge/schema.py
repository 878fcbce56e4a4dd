"""A graph of tensors as the evidence of a program."""

import warnings
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from feint.core.errors import InputError
from feint.mln.arrays import Ints
from feint.mln.evidence import TRUE, Evidence, Facts
from feint.mln.grounding.knowledge import Knowledge
from feint.mln.inference import check_no_agents
from feint.mln.logic import Atom, predicates_in, walk
from feint.mln.problem import Problem
from feint.mln.program import Program
from feint.mln.syntax.source import at


class Schema:
    """Node i is the constant `i`. Any other predicate is open, and inferred with the labels."""

    def __init__(
        self, program: Program, words: Sequence[str], has: str, links: str, label: str
    ) -> None:
        self.program, self.has, self.links, self.label = program, has, links, label
        self.words = [program.dialect.from_value(word) for word in words]
        with at("the classifier"):
            self._node, self._word = program.predicate(has, 2).types
            ends, labelled = program.predicate(links, 2).types, program.predicate(label)
        is_label = labelled.types[:1] == (self._node,) and (
            len(labelled.types) == 1
            or (len(labelled.types), labelled.exclusive, labelled.optional) == (2, (1,), False)
        )
        if ends != (self._node, self._node) or not is_label:
            raise InputError(
                f"the classifier needs {has}(node, word), {links}(node, node), and either "
                f"{label}(node) or {label}(node, class!)"
            )
        if len(set(self.words)) < len(self.words):
            raise InputError("the classifier's words must differ from each other")
        check_no_agents(program)
        self._check_rules_read_the_graph()

    def _check_rules_read_the_graph(self) -> None:
        """A program that overlooks its input would be proved safe against anything."""
        rules = [rule for rule in self.program.rules if any(e.weight for e in rule.instances)]
        mentioned = {name for rule in rules for name in predicates_in(rule.formula)}
        if self.label not in mentioned:
            raise InputError(f"no rule of the classifier gives {self.label} a weight")
        if self.has not in mentioned and self.links not in mentioned:
            raise InputError(f"no rule of the classifier reads {self.has} or {self.links}")

        named: set[str] = set()
        reads_any_word = False
        for rule in self.program.rules:
            for node in walk(rule.formula):
                if not (isinstance(node, Atom) and node.predicate == self.has):
                    continue
                if (term := node.args[1]) in rule.parameters:
                    place = rule.parameters.index(term)
                    named.update(each.constants[place] for each in rule.instances)
                else:
                    reads_any_word = True
        absent = sorted(named - set(self.words))
        unnamed = [word for word in self.words if word not in named]
        spellings = {_loosely(word): word for word in absent}
        for word in unnamed:
            if _loosely(word) in spellings:
                raise InputError(
                    f"the classifier's words have {word}, but its program spells that "
                    f"{spellings[_loosely(word)]}"
                )
        if named and len(absent) == len(named):
            raise InputError(
                f"none of the classifier's words, such as {_some(self.words)}, is among those that "
                f"its program names, such as {_some(absent)}"
            )
        if unnamed and not reads_any_word:
            warnings.warn(
                f"no rule mentions {len(unnamed):,} of the classifier's {len(self.words):,} words, "
                f"such as {_some(unnamed)}, so they count for nothing",
                stacklevel=4,
            )

    def problem(self, x: Tensor, edge_index: Tensor, fakes: int = 0) -> Problem:
        """With this many further nodes, of which nothing is true."""
        if x.shape[1] != len(self.words):
            raise InputError(f"x has {x.shape[1]} columns, for {len(self.words)} words")
        nodes = list(map(str, range(len(x) + fakes)))

        def facts(name: str, pairs: Tensor, seconds: list[str]) -> Facts:
            first, second = pairs.tolist()
            columns = [nodes[i] for i in first], [seconds[i] for i in second]
            return Facts(
                name, columns, np.full(len(first), TRUE, np.int8), "the graph", range(len(first))
            )

        stated = [facts(self.has, x.nonzero().T, self.words), facts(self.links, edge_index, nodes)]
        evidence = Evidence(stated, {self._node: nodes, self._word: self.words})
        return Problem(self.program, evidence, self.label, closed=[self.has, self.links])

    def word_ids(self, knowledge: Knowledge, nodes: Ints) -> Ints:
        """(nodes, columns)"""
        return self._ids(knowledge, self.has, nodes, knowledge.encode(self._word, self.words))

    def link_ids(self, knowledge: Knowledge, sources: Ints, sinks: Ints) -> Ints:
        """(sources, sinks)"""
        return self._ids(knowledge, self.links, sources, self._codes(knowledge, sinks))

    def label_ids(self, knowledge: Knowledge, count: int) -> Ints:
        """(nodes, classes), or one column for a label that is true or false."""
        classes = (*knowledge.tables[self.label].sizes, 1)[1]
        return self._ids(knowledge, self.label, np.arange(count), np.arange(classes))

    def _ids(self, knowledge: Knowledge, name: str, nodes: Ints, seconds: Ints) -> Ints:
        table = knowledge.tables[name]
        return table.offset + self._codes(knowledge, nodes)[:, None] * table.strides[0] + seconds

    def _codes(self, knowledge: Knowledge, nodes: Ints) -> Ints:
        return knowledge.encode(self._node, list(map(str, nodes.tolist())))


def _loosely(word: str) -> str:
    return word.strip('" ').casefold()


def _some(words: Sequence[str]) -> str:
    return ", ".join(words[:3])
