import sys


def hot(n):
    x = 1
    for _ in range(n):
        x = (x * 1103 + 12345) % 1000003
    return x


def major():
    return hot(30000) + 1


def minor():
    return hot(10000) + 1


print(sum(major() + minor() for _ in range(int(sys.argv[1]))))
