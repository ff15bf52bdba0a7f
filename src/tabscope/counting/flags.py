"""The flags of many batches as one set: exact counts, and the first rows of each."""

from collections import Counter
from dataclasses import dataclass, field

from tabscope.core.results import Flag

MOST_LISTED = 1000
_Key = tuple[str, tuple[str, ...]]  # a code, and its columns


@dataclass(frozen=True)
class FlagCounts:
    """``of_code`` counts a row once, however many of its columns have that flag."""

    listed: dict[_Key, list[int]] = field(default_factory=dict)
    of_flag: Counter[_Key] = field(default_factory=Counter)
    of_code: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, flags: list[Flag]) -> "FlagCounts":
        """Of one batch. It lists all its rows, until it is added to another."""
        listed = {(flag["code"], tuple(flag["columns"])): flag["rows"] for flag in flags}
        of_code = Counter[str]()
        for code in {flag["code"] for flag in flags}:
            lists = [flag["rows"] for flag in flags if flag["code"] == code]
            of_code[code] = len(lists[0] if len(lists) == 1 else set().union(*lists))
        return cls(listed, Counter({key: len(rows) for key, rows in listed.items()}), of_code)

    def __add__(self, later: "FlagCounts") -> "FlagCounts":
        listed = {
            key: (self.listed.get(key, [])[:MOST_LISTED] + later.listed.get(key, []))[:MOST_LISTED]
            for key in self.listed | later.listed
        }
        return FlagCounts(listed, self.of_flag + later.of_flag, self.of_code + later.of_code)

    def count(self, code: str, column: str) -> int:
        """The rows that have this flag on this column."""
        return self.of_flag[code, (column,)]

    def flags(self, most: int | None = None) -> list[Flag]:
        """Each lists at ``most`` so many rows, and has a ``count`` if there are more."""
        found = []
        for (code, columns), rows in self.listed.items():
            flag = Flag(code=code, columns=list(columns), rows=rows[:most])
            if len(flag["rows"]) < self.of_flag[code, columns]:
                flag["count"] = self.of_flag[code, columns]
                flag["count_of_code"] = self.of_code[code]
            found.append(flag)
        return found
