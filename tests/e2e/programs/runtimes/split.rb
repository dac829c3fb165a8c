def hot(n)
  x = 1
  x = (x * 1103 + 12345) % 1000003 while (n -= 1) >= 0
  x
end

def major = hot(30_000) + 1
def minor = hot(10_000) + 1

puts Integer(ARGV[0]).times.sum { major + minor }
