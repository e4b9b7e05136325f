"""A job to try `orbit run --upload` with. It counts the words in words.txt."""

from collections import Counter
from pathlib import Path

counts = Counter(Path("words.txt").read_text().split())
Path("counts.txt").write_text("".join(f"{count} {word}\n" for word, count in counts.most_common()))
print(f"counted {counts.total()} words")
