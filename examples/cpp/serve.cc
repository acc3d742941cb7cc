// Answers each line of two numbers with the prediction of the model that export_model.py trains.
//
//   flowstone run export_model.py FOLDER
//   echo 0.5 -0.5 | serve FOLDER

#include <flowstone/flowstone.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: serve FOLDER");
  const flowstone::Model model(argv[1]);
  for (float a = 0, b = 0; std::cin >> a >> b;) {
    const auto outputs = model.predict({{"pair", flowstone::Array({1, 2}, {a, b})}});
    std::cout << outputs.at("product").item<float>() << '\n' << std::flush;
  }
  if (!std::cin.eof()) throw std::invalid_argument("the input must be pairs of numbers");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
