/* Preloaded into a server that has no option for it, so that it listens on 127.0.0.1 only. */
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int fd, const struct sockaddr *address, socklen_t size)
{
    if (address->sa_family == AF_INET) {
        struct sockaddr_in confined = *(const struct sockaddr_in *)address;
        confined.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return syscall(SYS_bind, fd, &confined, size);
    }
    if (address->sa_family == AF_INET6) {
        struct sockaddr_in6 confined = *(const struct sockaddr_in6 *)address;
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &confined.sin6_addr);
        return syscall(SYS_bind, fd, &confined, size);
    }
    return syscall(SYS_bind, fd, address, size);
}
