#define pthread_once_t int
#define PTHREAD_ONCE_INIT 0
#define pthread_once(once, function) ((*(once))++ ? (void)0 : function())
