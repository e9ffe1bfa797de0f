/* A database library that calls back into the program while it holds its own lock. */
#include <pthread.h>

static pthread_mutex_t db_lock = PTHREAD_MUTEX_INITIALIZER;
static int rows = 3;

void db_query(void (*on_row)(int)) {
    pthread_mutex_lock(&db_lock);
    for (int row = 0; row < rows; row++)
        on_row(row);
    pthread_mutex_unlock(&db_lock);
}

void db_append(void) {
    pthread_mutex_lock(&db_lock);
    rows++;
    pthread_mutex_unlock(&db_lock);
}
