/* usage: sframe_lookups SECTION OFFSETS. Looks up each 64-bit offset from the section's address with
   libsframe, twice, and prints the CPU seconds of the second pass, its hits and their CFA offsets' sum. */
#include <sframe-api.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void *slurp(const char *path, size_t *size) {
  FILE *file = fopen(path, "rb");
  if (!file) exit(1);
  fseek(file, 0, SEEK_END);
  *size = ftell(file);
  rewind(file);
  void *data = malloc(*size);
  if (fread(data, 1, *size, file) != *size) exit(1);
  return data;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  size_t section_size, offsets_size;
  char *section = slurp(argv[1], &section_size);
  int64_t *offsets = slurp(argv[2], &offsets_size);
  size_t count = offsets_size / sizeof *offsets;
  int error = 0;
  sframe_decoder_ctx *decoder = sframe_decode(section, section_size, &error);
  if (!decoder) return 1;

  sframe_frame_row_entry row;
  long hits = 0, sum = 0;
  for (size_t i = 0; i < count; i++) {
    if (sframe_find_fre(decoder, offsets[i], &row) != 0) continue;
    hits++;
    sum += sframe_fre_get_cfa_offset(decoder, &row, SFRAME_FDE_TYPE_DEFAULT, &error);
  }
  clock_t start = clock();
  for (size_t i = 0; i < count; i++) sframe_find_fre(decoder, offsets[i], &row);
  printf("%f %ld %ld\n", (double)(clock() - start) / CLOCKS_PER_SEC, hits, sum);
}
