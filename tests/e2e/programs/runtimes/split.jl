@noinline function hot(n, x)
    for i in 1:n
        x = (x * 1103 + 12345) % 1000003 # the hot line
    end
    x
end
@noinline major(x) = hot(300000, x) + 1
@noinline minor(x) = hot(100000, x) + 1
println(foldl((x, _) -> minor(major(x)), 1:parse(Int, ARGS[1]); init = 1))
