// Regular expressions, maps, sorting and virtual calls, each in a phase of its own.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <random>
#include <regex>
#include <string>
#include <unordered_map>
#include <vector>

namespace
{

struct Shape {
    virtual ~Shape() = default;
    virtual double area() const = 0;
};

template <int Sides> struct Polygon : Shape {
    double side;
    explicit Polygon(double length) : side(length)
    {
    }
    double area() const override
    {
        return side * side * Sides / (Sides + 1);
    }
};

size_t match(const std::vector<std::string> &words)
{
    const std::regex pattern("([a-f]+)(\\d*)[g-p]+(\\d)");
    size_t found = 0;
    for (size_t i = 0; i < words.size(); i += 4)
        found += std::regex_search(words[i], pattern);
    return found;
}

template <typename Map> size_t tally(const std::vector<std::string> &words)
{
    Map counts;
    for (const std::string &word : words)
        counts[word.substr(0, 4)]++;
    return counts.size();
}

size_t sort(std::mt19937 &chance)
{
    std::vector<unsigned> numbers(100000);
    std::generate(numbers.begin(), numbers.end(), std::ref(chance));
    std::sort(numbers.begin(), numbers.end());
    return numbers[100];
}

size_t add_areas(std::mt19937 &chance)
{
    std::vector<std::unique_ptr<Shape>> shapes;
    for (int i = 0; i < 20000; i++) {
        if (chance() % 3)
            shapes.push_back(std::make_unique<Polygon<3>>(i));
        else
            shapes.push_back(std::make_unique<Polygon<5>>(i));
    }
    double sum = 0;
    for (int pass = 0; pass < 30; pass++)
        for (const auto &shape : shapes)
            sum += shape->area();
    return static_cast<size_t>(sum);
}

} // namespace

int main(int argc, char **argv)
{
    for (int rounds = argc > 1 ? std::atoi(argv[1]) : 1; rounds > 0; rounds--) {
        std::mt19937 chance(argc);
        std::vector<std::string> words(20000);
        for (std::string &word : words)
            for (size_t length = 5 + chance() % 10; length > 0; length--)
                word += "abcdefghijklmnop0123"[chance() % 20];
        size_t sum = match(words) + tally<std::map<std::string, int>>(words);
        sum += tally<std::unordered_map<std::string, int>>(words);
        sum += sort(chance);
        std::printf("%zu\n", sum + add_areas(chance));
    }
}
