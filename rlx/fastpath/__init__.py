"""Optional speed tricks for the CPU. Without them the same run works, only slower."""
