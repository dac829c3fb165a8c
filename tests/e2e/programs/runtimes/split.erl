-module(split).
-export([main/1]).

hot(0, X) -> X;
hot(N, X) -> hot(N - 1, (X * 1103 + 12345) rem 1000003). % the hot line

major() -> hot(300000, 1) + 1.
minor() -> hot(100000, 1) + 1.

rounds(0, Sum) -> Sum;
rounds(N, Sum) -> rounds(N - 1, Sum + major() + minor()).

main([Rounds]) ->
    io:format("~p~n", [rounds(list_to_integer(Rounds), 0)]),
    halt().
