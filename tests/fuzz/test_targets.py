import random

import pytest

from tests.fuzz import targets


def mutated(example, others, chance):
    data = bytearray(example)
    for _ in range(chance.randint(1, 4)):
        at, donor = chance.randint(0, len(data)), chance.choice(others)
        start = chance.randint(0, len(donor))
        piece = chance.choice([b"", chance.randbytes(2), donor[start : start + 12]])
        data[at : at + chance.randint(0, 6)] = piece
    return bytes(data)


@pytest.mark.parametrize("name", targets())
def test_a_parser_withstands_its_examples_and_their_mutations(name):
    run, examples = targets()[name]
    chance = random.Random(name)
    for example in examples:
        run(example)
    for _ in range(100):
        run(mutated(chance.choice(examples), examples, chance))
