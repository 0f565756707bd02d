"""Order reduction: generators are replaced by multiples of a stated basis."""

from cautio.checker.affine import Form, with_generators
from cautio.checker.elementary import BITS, ONE, fixed
from cautio.checker.exact import dot
from cautio.checker.reading import Json


def merged(merge: Json, state: list[Form], total: Form) -> tuple[list[Form], Form]:
    """Each other generator is some weights times the basis, and what that leaves is boxed."""
    count, width = len(state), max(len(x.terms) for x in state)
    state = [x._replace(terms=x.terms + [0] * (width - len(x.terms))) for x in state]
    kept = [0, *(1 + own.index(width - 1) for own in merge.only("kept", "basis")["kept"])]
    merge.require(len(set(kept)) == len(kept), "keeps a generator twice")
    stated, others = merge["basis"].matrix(count, count), [g for g in range(width) if g not in kept]
    basis, inverse = [[*map(fixed, row)] for row in stated], _rough_inverse(merge, stated)
    sizes, left = [0] * count, [0] * count
    for g in others:
        generator = [x.terms[g] for x in state]
        weights = [dot(row, generator) >> BITS for row in inverse]
        for i in range(count):
            sizes[i] += abs(weights[i])
            left[i] += abs(generator[i] - (dot(basis[i], weights) >> BITS)) + 1
    forms = [
        x._replace(
            terms=[x.terms[g] for g in kept]
            + [b * s >> BITS for b, s in zip(row, sizes, strict=True)],
            error=own + count,
        )
        for x, row, own in zip(state, basis, left, strict=True)
    ]
    terms = total.terms + [0] * (width - len(total.terms))
    lost = sum(abs(terms[g]) for g in others)
    total = total._replace(terms=[terms[g] for g in kept], error=total.error + lost)
    return with_generators(forms, len(kept) + count), total


def _rough_inverse(merge: Json, matrix: list[tuple[float, ...]]) -> list[list[int]]:
    """By Gauss–Jordan in whole numbers. Nothing rests on its being exact."""
    n = len(matrix)
    work = [[*map(fixed, row), *(ONE * (i == j) for j in range(n))] for i, row in enumerate(matrix)]
    for i in range(n):
        work[i:] = sorted(work[i:], key=lambda row: -abs(row[i]))
        merge.require(work[i][i] != 0 and abs(work[i][i]) < ONE << 340, "has a singular basis")
        pivot = [(x << BITS) // work[i][i] for x in work[i]]
        work = [[x - (row[i] * p >> BITS) for x, p in zip(row, pivot, strict=True)] for row in work]
        work[i] = pivot
    return [row[n:] for row in work]
