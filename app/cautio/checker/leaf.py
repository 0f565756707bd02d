"""The bound that weighted rules prove over one box."""

from fractions import Fraction

from cautio.checker.exact import Point, below
from cautio.checker.reading import Json, Question

# For each step, the lowest and the highest corner.
Box = list[tuple[Point, Point]]


class Quadratic:
    """constant + Σ weight·‖x_step − point‖². Rounding a weight down only lowers it."""

    def __init__(self, question: Question, box: Box) -> None:
        self.question, self.box = question, box
        self.constant = Fraction(0)
        self.terms: list[list[tuple[Fraction, Point]]] = [[] for _ in box]

    def add(self, step: int, weight: Fraction, point: Point) -> None:
        self.terms[step].append((below(weight), point))

    def minimum(self) -> Fraction:
        """Over the box, coordinate by coordinate."""
        total = self.constant
        for terms, (low, high) in zip(self.terms, self.box, strict=True):
            self.question.tick()
            common = max((weight.denominator for weight, _ in terms), default=1)
            whole = [(w.numerator * (common // w.denominator), point) for w, point in terms]
            curvature = sum(weight for weight, _ in whole)
            least, at_vertices = 0, 0
            for i, (left, right) in enumerate(zip(low, high, strict=True)):
                moment = 0
                for weight, point in whole:
                    pull = weight * point[i]
                    moment += pull
                    least += pull * point[i]
                if curvature * left < moment < curvature * right:
                    at_vertices += moment * moment
                else:
                    least += min((curvature * x - 2 * moment) * x for x in (left, right))
            divisor = curvature if at_vertices else 1
            scale = divisor * common * self.question.grid.denominator**2
            total += below(Fraction(least * divisor - at_vertices, scale))
        return total


def rules_of(question: Question, box: Box, leaf: Json) -> Quadratic:
    """The weighted rules of the dynamics. Their sum is at most 0 on any trajectory in the box."""
    form, last = Quadratic(question, box), len(box) - 1
    for cut in leaf["dynamics"]:
        question.tick()
        t = cut.only("step", "transition", "weight", "distance")["step"].index(last)
        transition, rule = question.cited(cut["transition"], t), question.rules_at(t).dynamics
        weight, distance = cut["weight"].exact(0), _distance(cut)
        weighted_radius = weight * (rule.lipschitz * distance + rule.tolerance)
        form.add(t + 1, weight, transition.next_state)
        form.add(t, -weighted_radius * rule.lipschitz / distance, transition.state)
        form.constant -= weighted_radius * rule.tolerance
    for cut in leaf["repeats"]:
        question.tick()
        t = cut.only("step", "other_step", "weight")["step"].index(last)
        other, weight = cut["other_step"].index(last), cut["weight"].exact(0)
        cut.require(question.actions[t] == question.actions[other], "joins two different actions")
        _add_separation(form, t + 1, other + 1, weight)
        _add_separation(form, t, other, -weight * question.rules_at(t).dynamics.lipschitz ** 2)
    return form


def add_return(form: Quadratic, leaf: Json) -> None:
    """Add a function that is at most the return of any trajectory."""
    question = form.question
    by_step: list[list[Json]] = [[] for _ in form.box]
    for cut in leaf["rewards"]:
        cut.only("step", "transition", "weight", "distance")
        by_step[cut["step"].index(len(by_step))].append(cut)
    for t, cuts in enumerate(by_step):
        weights = [cut["weight"].exact(0) for cut in cuts]
        total, rule = sum(weights, Fraction(0)), question.rules_at(t).reward
        leaf.require(total > 0, f"has no weight on the reward of step {t}")
        half_slope, level = rule.lipschitz / 2, Fraction(0)
        curvature = question.discounted(t, -half_slope / total)
        for cut, weight in zip(cuts, weights, strict=True):
            question.tick()
            transition, distance = question.cited(cut["transition"], t), _distance(cut)
            level += weight * (transition.reward - half_slope * distance)
            form.add(t, curvature * weight / distance, transition.state)
        form.constant += question.discounted(t, below(level / total - rule.tolerance))


def _distance(cut: Json) -> Fraction:
    distance = cut["distance"].exact(0)
    cut.require(distance > 0, "has a distance of 0")
    return distance


def _add_separation(form: Quadratic, a: int, b: int, weight: Fraction) -> None:
    """Add a function that is at most weight·‖x_a − x_b‖² on the box."""
    grid = form.question.grid
    middles, widths = [], []
    for low, high in (form.box[a], form.box[b]):
        middles.append(tuple((x + y) // 2 for x, y in zip(low, high, strict=True)))
        widths.append([y - x for x, y in zip(low, high, strict=True)])
    cross = Fraction(sum(p * q for p, q in zip(*widths, strict=True)), 2 * grid.denominator**2)
    form.add(a, weight, middles[1])
    form.add(b, weight, middles[0])
    form.constant -= weight * grid.squared_distance(*middles) + abs(weight) * cross
