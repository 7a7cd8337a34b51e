"""`burst.xcd` and `axi.xcd` for PyVSC and for constrainedrandom. The arguments are a tool, a model and a count."""

import random
import sys

FIXED, INCR, WRAP = range(3)
FIELDS = {"burst": ["addr", "size", "beats", "write"], "axi": ["addr", "len", "size", "burst", "id", "lock"]}


def by_pyvsc(model):
    import vsc

    @vsc.randobj
    class Burst:
        def __init__(self):
            self.addr, self.write = vsc.rand_bit_t(32), vsc.rand_bit_t(1)
            self.size, self.beats = vsc.rand_bit_t(2), vsc.rand_bit_t(5)

        @vsc.constraint
        def rules(self):
            self.beats.inside(vsc.rangelist((1, 16)))
            for size in range(4):
                with vsc.implies(self.size == size):
                    (self.addr & (2**size - 1)) == 0  # noqa: B015 - PyVSC records each comparison
                    (self.addr & 4095) + self.beats * 2**size <= 4096  # noqa: B015

    @vsc.randobj
    class Axi:
        def __init__(self):
            self.addr, self.len, self.size = vsc.rand_bit_t(64), vsc.rand_bit_t(8), vsc.rand_bit_t(2)
            self.burst, self.id, self.lock = vsc.rand_bit_t(2), vsc.rand_bit_t(4), vsc.rand_bit_t(1)

        @vsc.constraint
        def rules(self):
            self.burst.inside(vsc.rangelist(FIXED, INCR, WRAP))
            with vsc.implies(self.burst == FIXED):
                self.len.inside(vsc.rangelist((0, 15)))
            with vsc.implies(self.burst == WRAP):
                self.len.inside(vsc.rangelist(1, 3, 7, 15))
            with vsc.implies(self.lock == 1):
                self.len.inside(vsc.rangelist(0, 1, 3, 7, 15))
            for size in range(4):
                step = 2**size
                with vsc.implies(self.size == size):
                    with vsc.implies(self.burst == WRAP):
                        (self.addr & (step - 1)) == 0  # noqa: B015
                    with vsc.implies(self.burst == INCR):
                        (self.addr & (4096 - step)) + (self.len + 1) * step <= 4096  # noqa: B015
                    with vsc.implies(self.lock == 1):
                        (self.addr & ((self.len + 1) * step - 1)) == 0  # noqa: B015

    return Burst() if model == "burst" else Axi()


def by_constrainedrandom(model):
    from constrainedrandom import RandObj

    def axi_rules(addr, length, size, burst, lock):
        step, total = 2**size, (length + 1) * 2**size
        if lock and not (length in (0, 1, 3, 7, 15) and total <= 128 and addr % total == 0):
            return False
        if burst == WRAP:
            return length in (1, 3, 7, 15) and addr % step == 0
        return length <= 15 if burst == FIXED else addr % 4096 // step * step + total <= 4096

    def burst_rules(addr, size, beats):
        return addr % 2**size == 0 and addr % 4096 + beats * 2**size <= 4096

    item = RandObj()
    if model == "burst":
        widths = {"addr": 32, "size": 2, "write": 1}
        item.add_rand_var("beats", domain=range(1, 17))
    else:
        widths = {"addr": 64, "len": 8, "size": 2, "id": 4, "lock": 1}
        item.add_rand_var("burst", domain=range(3))
    for name, bits in widths.items():
        item.add_rand_var(name, bits=bits)
    if model == "burst":
        item.add_constraint(burst_rules, ("addr", "size", "beats"))
    else:
        item.add_constraint(axi_rules, ("addr", "len", "size", "burst", "lock"))
    return item


def main(tool, model, count):
    random.seed(1)
    item = by_pyvsc(model) if tool == "pyvsc" else by_constrainedrandom(model)
    print(",".join(FIELDS[model]))
    for _ in range(int(count)):
        item.randomize()
        print(",".join(str(getattr(item, field)) for field in FIELDS[model]))


if __name__ == "__main__":
    main(*sys.argv[1:])
