// Counts and sorts made-up words: templates, inlining, library calls and two threads.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace text
{

static inline unsigned next_random(unsigned &state)
{
    state = state * 1664525 + 1013904223;
    return state >> 16;
}

__attribute__((noinline)) std::vector<std::string> invent(unsigned seed, int count)
{
    std::vector<std::string> words(count);
    for (std::string &word : words)
        for (unsigned length = 2 + next_random(seed) % 20; length > 0; length--)
            word.push_back(static_cast<char>('a' + next_random(seed) % 6));
    return words;
}

template <typename Key>
__attribute__((noinline)) size_t count_distinct(const std::vector<Key> &keys)
{
    std::map<Key, int> counts;
    for (const Key &key : keys)
        counts[key]++;
    return counts.size();
}

__attribute__((noinline)) size_t sort_lengths(const std::vector<std::string> &words)
{
    std::vector<size_t> lengths;
    lengths.reserve(words.size());
    for (const std::string &word : words)
        lengths.push_back(word.size() * word[0] + word[1]);
    std::sort(lengths.begin(), lengths.end());
    return count_distinct(lengths);
}

} // namespace text

static void work(const char *name, int rounds)
{
    pthread_setname_np(pthread_self(), name);
    size_t sum = 0;
    for (int round = 0; round < rounds; round++) {
        std::vector<std::string> words = text::invent(round, 20000);
        sum += text::count_distinct(words) + text::sort_lengths(words);
    }
    std::printf("%s %zu\n", name, sum);
}

int main(int argc, char **argv)
{
    int rounds = argc > 1 ? std::atoi(argv[1]) : 10;
    std::thread helper(work, "helper", rounds / 2);
    work("leader", rounds);
    helper.join();
}
