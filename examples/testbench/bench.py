"""The cocotb test: bursts from `burst.xcd` until the coverage table is closed, each checked against a list of words."""

import itertools
from pathlib import Path

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge

import xcd

BURSTS = ["FIXED", "INCR", "WRAP"]
LENGTHS = [range(1, 2), range(2, 9), range(9, 16), range(16, 17)]
PLACES = [range(0, 64), range(64, 240), range(240, 256)]
# Each bin of the table is evidence for the sampler, too.
TABLE = [
    {"write": [write], "burst": [burst], "beats": beats, "address": address}
    for write, burst, beats, address in itertools.product([True, False], BURSTS, LENGTHS, PLACES)
]
FREE_BURSTS, HITS_A_BIN = 300, 3


def addresses(item):
    start, beats = item["address"], item["beats"]
    if item["burst"] == "FIXED":
        return [start] * beats
    if item["burst"] == "WRAP":
        return [start - start % beats + (start + beat) % beats for beat in range(beats)]
    return list(range(start, start + beats))


class Bench:
    def __init__(self, dut):
        self.dut, self.words, self.hits, self.bursts = dut, [0] * 256, [0] * len(TABLE), 0

    async def drive(self, item):
        dut = self.dut
        self.bursts += 1
        dut.request.value, dut.write.value, dut.burst.value = 1, item["write"], BURSTS.index(item["burst"])
        dut.address.value, dut.last_beat.value = item["address"], item["beats"] - 1
        await FallingEdge(dut.clock)
        dut.request.value = 0
        for beat, address in enumerate(addresses(item)):
            # The memory shows the old word during a write too, so every beat is checked.
            seen, expected = int(dut.read_data.value), self.words[address]
            shown = {name: item[name] for name in TABLE[0]}
            assert seen == expected, f"burst {self.bursts}, {shown}: word {address} is {seen:#x}, not {expected:#x}"
            if item["write"]:
                dut.write_data.value, dut.strobe.value = word, strobe = item["word"][beat], item["strobe"][beat]
                mask = sum(0xFF << 8 * lane for lane in range(4) if strobe >> lane & 1)
                self.words[address] = expected & ~mask | word & mask
            await FallingEdge(dut.clock)
        for at, wanted in enumerate(TABLE):
            self.hits[at] += all(item[name] in values for name, values in wanted.items())

    def report(self, impossible=0):
        closed = sum(hits >= HITS_A_BIN for hits in self.hits)
        cocotb.log.info(f"{self.bursts} bursts: {closed} of {len(TABLE)} bins closed, {impossible} proven impossible")


@cocotb.test()
async def close_the_table(dut):
    sampler = xcd.load(Path(__file__).with_name("burst.xcd")).sampler(seed=cocotb.RANDOM_SEED)
    bench, impossible = Bench(dut), 0
    Clock(dut.clock, 10, unit="ns").start()
    await FallingEdge(dut.clock)

    for item in itertools.islice(sampler, FREE_BURSTS):
        await bench.drive(item)
    bench.report()

    for at, wanted in enumerate(TABLE):
        try:
            while bench.hits[at] < HITS_A_BIN:
                await bench.drive(sampler.next(**wanted))
        except xcd.NoSolution:
            impossible += 1
    bench.report(impossible)
