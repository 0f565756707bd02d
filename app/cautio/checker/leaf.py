"""The bound that weighted rules prove over one box."""

from fractions import Fraction

from cautio.checker.exact import Point, below
from cautio.checker.known import known_at, tangent_bend
from cautio.checker.question import Question
from cautio.checker.reading import Json

# For each step, the lowest and the highest corner.
Box = list[tuple[Point, Point]]


class Quadratic:
    """constant + Σ weight·‖x_step − point‖² + Σ slope·(x − the box's low corner).

    Rounding a weight or a slope down only lowers it.
    """

    def __init__(self, question: Question, box: Box) -> None:
        self.question, self.box = question, box
        self.constant = Fraction(0)
        self.terms: list[list[tuple[Fraction, Point]]] = [[] for _ in box]
        self.slopes: list[dict[int, Fraction]] = [{} for _ in box]

    def add(self, step: int, weight: Fraction, point: Point) -> None:
        self.terms[step].append((below(weight), point))

    def minimum(self) -> Fraction:
        """Over the box, coordinate by coordinate."""
        total = self.constant
        step = self.question.grid.denominator
        for terms, slopes, (low, high) in zip(self.terms, self.slopes, self.box, strict=True):
            self.question.tick()
            weights = [*(weight for weight, _ in terms), *slopes.values()]
            common = max((weight.denominator for weight in weights), default=1)
            whole = [(w.numerator * (common // w.denominator), point) for w, point in terms]
            curvature = sum(weight for weight, _ in whole)
            least, at_vertices = 0, 0
            for i, (left, right) in enumerate(zip(low, high, strict=True)):
                # The grid's denominator is even.
                moment = -int(slopes[i] * common) * (step // 2) if slopes else 0
                least += 2 * moment * left
                for weight, point in whole:
                    pull = weight * point[i]
                    moment += pull
                    least += pull * point[i]
                if curvature * left < moment < curvature * right:
                    at_vertices += moment * moment
                else:
                    least += min((curvature * x - 2 * moment) * x for x in (left, right))
            divisor = curvature if at_vertices else 1
            scale = divisor * common * step**2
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
        weighted_radius = weight * (rule.slope * distance + rule.allowance)
        form.add(t + 1, weight, transition.next_state)
        form.add(t, -weighted_radius * rule.slope / distance, transition.state)
        form.constant -= weighted_radius * rule.allowance
    for cut in leaf["repeats"]:
        question.tick()
        t = cut.only("step", "other_step", "weight")["step"].index(last)
        other, weight = cut["other_step"].index(last), cut["weight"].exact(0)
        cut.require(question.actions[t] == question.actions[other], "joins two different actions")
        cut.require(not question.rules_at(t).dynamics.disturbance, "joins two disturbed steps")
        _add_separation(form, t + 1, other + 1, weight)
        _add_separation(form, t, other, -weight * question.rules_at(t).dynamics.slope ** 2)
    if "start" in leaf:
        weight = leaf["start"].exact(0)
        form.add(0, weight, question.initial_state)
        form.constant -= weight * question.initial_radius**2
    return form


def add_return(form: Quadratic, leaf: Json) -> None:
    """Add a function that is at most the return of any trajectory."""
    question = form.question
    if "anchors" in leaf:
        leaf.require(not list(leaf["rewards"]), "has both rewards and anchors")
        for t, anchor in enumerate(leaf["anchors"].matrix(len(form.box), question.dimension)):
            _add_tangent(form, t, question.grid.point(anchor))
        return
    by_step: list[list[Json]] = [[] for _ in form.box]
    for cut in leaf["rewards"]:
        cut.only("step", "transition", "weight", "distance")
        by_step[cut["step"].index(len(by_step))].append(cut)
    for t, cuts in enumerate(by_step):
        weights = [cut["weight"].exact(0) for cut in cuts]
        total, rule = sum(weights, Fraction(0)), question.rules_at(t).reward
        leaf.require(total > 0, f"has no weight on the reward of step {t}")
        half_slope, level = rule.slope / 2, Fraction(0)
        curvature = question.discounted(t, -half_slope / total)
        for cut, weight in zip(cuts, weights, strict=True):
            question.tick()
            transition, distance = question.cited(cut["transition"], t), _distance(cut)
            level += weight * (transition.reward - half_slope * distance)
            form.add(t, curvature * weight / distance, transition.state)
        form.constant += question.discounted(t, below(level / total - rule.allowance))


def _add_tangent(form: Quadratic, t: int, anchor: Point) -> None:
    question = form.question
    question.tick()
    value, gradient = known_at(question, t, anchor)
    weight = question.discount**t
    form.constant += below(weight * (value - question.rules_at(t).reward.disturbance))
    form.add(t, weight * tangent_bend(question, t), anchor)
    for i, slope in enumerate(gradient):
        # Measured from the box's low side, so that rounding the slope down only lowers the sum.
        corner = Fraction(form.box[t][0][i] - anchor[i], question.grid.denominator)
        form.constant += below(weight * slope * corner)
        form.slopes[t][i] = below(weight * slope)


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
