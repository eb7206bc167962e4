/* The agent aborts on a panic, so these tables, an eighth of its size, would never be read. */
SECTIONS { /DISCARD/ : { *(.eh_frame .eh_frame_hdr .gcc_except_table*) } } INSERT AFTER .text;
