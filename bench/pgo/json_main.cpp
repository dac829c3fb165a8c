// Makes up a document, and has nlohmann/json print, parse, pack and compare it: json ROUNDS SEED
#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <random>
#include <string>

using nlohmann::json;

static std::string word(std::minstd_rand &random, unsigned longest)
{
    std::string text(1 + random() % longest, ' ');
    for (char &letter : text)
        letter = random() % 50 ? static_cast<char>('a' + random() % 26) : '\n';
    return text;
}

static json value(std::minstd_rand &random, unsigned depth)
{
    json made;
    switch (random() % (depth ? 8 : 5)) {
    case 0:
        return random() % 2 == 0;
    case 1:
        return random() % 100000;
    case 2:
        return static_cast<double>(random() % 100000) / 64;
    case 3:
    case 4:
        return word(random, 30);
    case 5:
        for (unsigned count = random() % 9; count > 0; count--)
            made.push_back(value(random, depth - 1));
        return made;
    default:
        for (unsigned count = random() % 9; count > 0; count--) {
            std::string key = word(random, 10);
            made[key] = value(random, depth - 1);
        }
        return made;
    }
}

int main(int argc, char **argv)
try {
    if (argc != 3)
        return 2;
    for (int rounds = std::atoi(argv[1]); rounds > 0; rounds--) {
        std::minstd_rand random(std::atoi(argv[2]));
        json document;
        while (document.size() < 2500)
            document.push_back(value(random, 4));
        std::string compact = document.dump(), indented = document.dump(2);
        if (json::parse(compact) != json::parse(indented) || !json::accept(compact) ||
            json::from_cbor(json::to_cbor(document)) != document)
            return 1;
        std::printf("%zu\n", compact.size());
    }
    return 0;
} catch (const std::exception &) {
    return 1;
}
