// A memory of 256 words behind a burst bus. A request starts a burst, which then moves one word a clock.
// With PLANT_BUG, a wrapping write of 16 beats does not wrap.
module memory #(parameter PLANT_BUG = 0) (
    input  wire        clock,
    input  wire        request,
    input  wire        write,
    input  wire [1:0]  burst,
    input  wire [7:0]  address,
    input  wire [3:0]  last_beat,
    input  wire [31:0] write_data,
    input  wire [3:0]  strobe,
    output wire [31:0] read_data
);
  localparam FIXED = 0, WRAP = 2;

  reg [31:0] words [0:255];
  reg        busy = 0, writing;
  reg [1:0]  kind;
  reg [7:0]  at;
  reg [3:0]  span, left;
  integer    i;

  initial for (i = 0; i < 256; i = i + 1) words[i] = 0;

  wire       wraps = kind == WRAP && !(PLANT_BUG && writing && span == 15);
  wire [7:0] moving = kind == FIXED ? 8'h00 : wraps ? {4'h0, span} : 8'hFF;

  assign read_data = words[at];

  always @(posedge clock)
    if (busy) begin
      for (i = 0; i < 4; i = i + 1)
        if (writing && strobe[i]) words[at][8*i +: 8] <= write_data[8*i +: 8];
      at   <= (at & ~moving) | ((at + 8'd1) & moving);
      left <= left - 4'd1;
      busy <= left != 0;
    end else if (request) begin
      {busy, writing, kind, at, span, left} <= {1'b1, write, burst, address, last_beat, last_beat};
    end
endmodule
