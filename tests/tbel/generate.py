"""Seeded TBEL scripts over the message in running.py."""

import random

NUMBERS = ["msg.i", "msg.j", "msg.k", "msg.d", "msg.x", "msg.L", "msg.l[0]", "msg.l.size()"]
LITERALS = ["1", "2", "3", "10", "1000", "0.5", "2.0", "1.8", "5L"]
OTHERS = ["msg.s", "msg.t", "msg.n", "msg.absent", "metadata.x", "metadata.f", "'a'", "'7'"]
WHOLE_TEXTS = ["msg.s", "metadata.x", "'7'"]


class Scripts:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._names = []

    def _pick(self, *options):
        return self._random.choice(options)

    def _number(self, depth):
        if depth == 0:
            return self._pick(*NUMBERS, *LITERALS, *self._names * 3)
        a, b = self._number(depth - 1), self._number(self._random.randrange(depth))
        sign = self._pick("+", "-", "*", "/", "%")
        return self._pick(
            f"{a} {sign} {b}",
            f"({a} {sign} {b})",
            f"({a} {sign} {b})",
            f"({self._test(depth - 1)} ? {a} : {b})",
            f"Math.{self._pick('floor', 'ceil', 'round', 'abs')}({a})",
            f"Math.{self._pick('max', 'min')}({a}, {b})",
            f"toFixed({a}, {self._pick(0, 1, 2)})",
            f"{self._pick('parseInt', 'parseLong', 'parseDouble')}({self._pick(*WHOLE_TEXTS)})",
            f"(msg.{self._pick(*'ijkL')} {self._pick('&', '|', '^', '>>', '<<')} 3)",
        )

    def _value(self, depth):
        a, other = self._number(depth), self._pick(*OTHERS)
        return self._pick(a, a, a, other, f"({other} {self._pick(*'+-*/')} {a})")

    def _test(self, depth):
        test = f"{self._value(depth)} {self._pick('<', '>=', '==', '!=')} {self._value(0)}"
        if depth == 0:
            return test
        more = self._test(depth - 1)
        return self._pick(test, f"!({test})", f"{test} && {more}", f"{test} || {more}")

    def script(self):
        self._names, lines = [], []
        for name in ("p", "q")[: self._random.randrange(3)]:
            lines.append(f"var {name} = {self._number(1)};")
            self._names.append(name)
            if self._random.random() < 0.3:
                lines.append(f"{name} {self._pick('=', '+=', '-=', '*=', '/=')} {self._number(0)};")
        lines.append("var out = {};")
        lines.append(
            self._pick(
                f"out.v = {self._value(2)};",
                f"out.v = 'is ' + ({self._value(1)});",
                f"out.v = {self._test(1)};",
                f"if ({self._test(1)}) {{ out.v = {self._value(1)}; }} else {{ out.w = 1; }}",
                f"var sum = 0; for (var n = 0; n < 3; n++) {{ sum += {self._number(1)}; }} "
                "out.v = sum / 3;",
                f"function f(a) {{ return a / 2; }} out.v = f({self._number(1)});",
                f"out.v = JSON.stringify({{a: ({self._value(1)})}});",
                f"foreach (item : msg.l) {{ out['k' + item] = item * {self._number(1)}; }}",
            )
        )
        return " ".join([*lines, "return out;"])
