"""What the work on a diagram costs, in the race's nominal seconds."""

SECONDS_TO_START = 0.01
# For each bit that some node reads: to find its place in one order, and the least that building on it takes.
SECONDS_TO_ORDER_A_BIT = 2e-6
SECONDS_TO_BUILD_ON_A_BIT = 6e-6
# A call into the library, and a node that it makes.
SECONDS_A_STEP = 1.5e-6
SECONDS_A_NODE = 3e-7
SECONDS_TO_EXPORT_A_NODE = 4e-6
SECONDS_TO_DRAW_A_BIT = 1.5e-8
# With its share of the tables, the cache and the spare capacity.
BYTES_A_NODE = 160
