/* Embeds sentences with a saved MiniLM. Each line of the input has one sentence's token ids. */
#include <fusewright/c/session.h>
#include <stdio.h>
#include <stdlib.h>

static void check(fw_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "error: %s\n", fw_error_message(error));
  exit(1);
}

int main(int count, char** words) {
  fw_host* host;
  fw_model* model;
  fw_pipeline* pipeline;
  fw_session* session;
  check(fw_host_new(&host));
  check(fw_model_open(host, count > 1 ? words[1] : "minilm.fwp", NULL, &model));
  check(fw_pipeline_load(host, "cpu", &pipeline));
  check(fw_session_new(pipeline, model, 0, &session));
  static char line[8192];
  static int64_t data[3][sizeof line]; /* The ids, the mask and the token types. */
  while (fgets(line, sizeof line, stdin) != NULL) {
    int64_t shape[2] = {1, 0}, n = 0;
    for (char *at = line, *end; data[0][n] = strtol(at, &end, 10), end > at; at = end)
      data[1][n++] = 1;
    shape[1] = n;
    fw_tensor *all[4] = {NULL}, **hidden = &all[3];
    for (int i = 0; i < 3; ++i)
      check(fw_tensor_wrap((fw_type){FW_INT64, 2, shape}, data[i], NULL, NULL, &all[i]));
    check(fw_session_run(session, all, 3, hidden, 1));
    for (int64_t k = 0, width = fw_tensor_type(*hidden).dims[2]; k < width; ++k) {
      double sum = 0;
      for (int64_t t = 0; t < n; ++t) sum += fw_tensor_get_float(*hidden, t * width + k);
      printf("%.6f%c", sum / (double)n, k + 1 < width ? ' ' : '\n');
    }
    for (int i = 0; i < 4; ++i) fw_tensor_release(all[i]);
  }
}
