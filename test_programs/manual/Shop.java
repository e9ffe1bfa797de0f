package shop;

import java.util.LinkedHashMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Usage: Shop LIBRARY [crash]. It has the objects that the manual's examples print. */
public class Shop {
    record Buyer(String name) {}

    record Order(int id, Buyer buyer) {}

    final List<Order> orders = List.of(new Order(6, new Buyer("Bob")), new Order(7, new Buyer("Ada")));

    static native void label(String name);

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        System.out.println("ready " + Config.limits);
        if (arguments.length == 1) {
            System.in.read();
            return;
        }
        Shop shop = new Shop();
        shop.checkout(shop.orders.get(1));
    }

    void checkout(Order order) {
        Map<String, Integer> stock = new HashMap<>();
        stock.put("tea", 3);
        stock.put("jam", 0);
        label("tea");
        System.out.println(order + " " + stock);
    }
}

class Config {
    static final Map<String, Integer> limits = new LinkedHashMap<>(Map.of("tea", 3));
}
