/* Room in a library's data, to which a test moves the table of segments. */
char room[3 * 4096] = "room for the segments";
