"""The nurse rosters and the exam timetable, modelled for CP-SAT directly.

The arguments are `nurses` or `exams`, the data, the seconds and the workers. It prints what `xcd map --json` would.
"""

import json
import sys
import time

from ortools.sat.python import cp_model


def nurses(model, data):
    days, shifts = range(data["days"]), data["Shift"]
    on = {(n, d, s): model.new_bool_var("") for n in data["Nurse"] for d in days for s in shifts}
    works = {(n, d): model.new_bool_var("") for n in data["Nurse"] for d in days}
    for n, d in works:
        model.add_exactly_one(~works[n, d], *(on[n, d, s] for s in shifts))
    for n, d in data["DayOff"]:
        model.add(works[n, d] == 0)
    for n in data["Nurse"]:
        add_own_rules(model, data, n, on, [works[n, d] for d in days])
    costs = []
    for (n, d, s), taken in on.items():
        wants, avoids = (data[name].get(n, {}).get(str(d), {}).get(s, 0) for name in ("wants", "avoids"))
        costs.append(wants * (1 - taken) + avoids * taken)
    for d in days:
        for s in shifts:
            need, under, over = (data[name][str(d)][s] for name in ("need", "under", "over"))
            short, extra = model.new_int_var(0, need, ""), model.new_int_var(0, len(data["Nurse"]), "")
            model.add(sum(on[n, d, s] for n in data["Nurse"]) + short - extra == need)
            costs.append(under * short + over * extra)

    def assignment(value):
        duty = [[next((s for s in shifts if value(on[n, d, s])), "off") for d in days] for n in data["Nurse"]]
        return {"duty": duty}

    return sum(costs), 1, assignment


def add_own_rules(model, data, n, on, works):
    days, longest = len(works), data["max_run"][n]
    for d in range(days - 1):
        for first, second in data["CannotFollow"]:
            model.add_bool_or(~on[n, d, first], ~on[n, d + 1, second])
    counts = {s: sum(on[n, d, s] for d in range(days)) for s in data["Shift"]}
    for s, count in counts.items():
        model.add(count <= data["max_shifts"][n][s])
    minutes = sum(data["minutes"][s] * count for s, count in counts.items())
    model.add_linear_constraint(minutes, data["min_minutes"][n], data["max_minutes"][n])
    for d in range(days - longest):
        model.add_bool_or([~day for day in works[d : d + longest + 1]])
    for truths, least in (works, data["min_run"][n]), ([~day for day in works], data["min_rest"][n]):
        for d in range(1, days):
            for later in truths[d + 1 : d + least]:
                model.add_bool_or(truths[d - 1], ~truths[d], later)
    weekends = {d: model.new_bool_var("") for d in range(5, days, 7)}
    for d, worked in weekends.items():
        model.add_max_equality(worked, works[d : d + 2])
    model.add(sum(weekends.values()) <= data["max_weekends"][n])


def exams(model, data):
    slots, costs = data["slots"], []
    slot = [model.new_int_var(1, slots, "") for _ in range(data["exams"])]
    closeness = [2 ** (5 - gap) if 1 <= gap <= 5 else 0 for gap in range(slots)]
    for a, row in data["shared"].items():
        for b, students in row.items():
            gap, cost = model.new_int_var(1, slots - 1, ""), model.new_int_var(0, max(closeness), "")
            model.add(slot[int(a) - 1] != slot[int(b) - 1])
            model.add_abs_equality(gap, slot[int(a) - 1] - slot[int(b) - 1])
            model.add_element(gap, closeness, cost)
            costs.append(students * cost)
    return sum(costs), data["students"], lambda value: {"slot": list(map(value, slot))}


def main(kind, path, seconds, workers):
    deadline, model, solver = time.monotonic() + float(seconds), cp_model.CpModel(), cp_model.CpSolver()
    with open(path, encoding="utf-8") as file:
        cost, unit, assignment = {"nurses": nurses, "exams": exams}[kind](model, json.load(file))
    model.minimize(cost)
    solver.parameters.max_time_in_seconds = deadline - time.monotonic()
    solver.parameters.num_workers = int(workers)
    status = solver.solve(model)
    if status in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        scores = {"score": -solver.objective_value / unit, "bound": -solver.best_objective_bound / unit}
        print(json.dumps({"assignment": assignment(solver.value), **scores, "optimal": status == cp_model.OPTIMAL}))


if __name__ == "__main__":
    main(*sys.argv[1:])
